#include "api/tracing/traced_function.h"
#include "loops/report.h"
#include "serried/transforms.h"

namespace serried {
namespace {

std::vector<std::string> lines_of(const StepSummary& step) {
  if (step.function) return {"call: " + source_text(step.origins[0])};
  return kernel_lines(step);
}

/// Quotes lines as a left-aligned Graphviz label, escaping them so that the user's names are not
/// read as markup.
std::string label_of(const std::vector<std::string>& lines) {
  std::string label = "\"";
  for (const std::string& line : lines) {
    for (const char letter : line) {
      if (letter == '"' || letter == '\\') label += '\\';
      label += letter == '&'
                   ? "&amp;"
                   : std::string(1, static_cast<unsigned char>(letter) < ' ' ? ' ' : letter);
    }
    label += "\\l";
  }
  return label + '"';
}

/// Draws a program for Graphviz, with a node for each step and an edge for each buffer that it
/// reads.
class Picture {
 public:
  Picture(const Program& program, std::span<const int64_t> symbols)
      : program_(program), symbols_(symbols) {}

  /// A step with no lines is hidden. Its results are drawn as coming from the source of its input.
  void add(const Step& step, const std::vector<std::string>& lines) {
    const Footprint footprint = footprint_of(program_, step);
    const std::string node =
        lines.empty()
            ? source_of(*footprint.reads.begin())
            : add_node(lines, std::holds_alternative<HostCall>(step) ? "khaki" : "lightblue");
    for (const BufferId buffer : footprint.reads) {
      if (!lines.empty() && !footprint.writes.contains(buffer)) connect(buffer, node);
    }
    for (const BufferId buffer : footprint.writes) writers_[buffer] = node;
  }

  std::string finish() {
    const std::string results = add_node({"results"}, "white");
    for (const BufferId output : std::set(program_.outputs.begin(), program_.outputs.end()))
      connect(output, results);
    return "digraph {\n  node [shape=box, style=\"filled,rounded\", fontname=monospace, "
           "fontsize=10];\n"
           "  edge [fontname=monospace, fontsize=9];\n" +
           text_ + "}\n";
  }

 private:
  std::string add_node(const std::vector<std::string>& lines, std::string_view colour) {
    std::string node = fmt::format("n{}", nodes_++);
    text_ += fmt::format("  {} [label={}, fillcolor={}];\n", node, label_of(lines), colour);
    return node;
  }

  std::string source_of(BufferId buffer) {
    if (writers_.contains(buffer)) return writers_[buffer];
    const std::string name = program_.buffers[buffer].origin.to_string();
    if (!inputs_.contains(name)) inputs_[name] = add_node({name}, "white");
    return inputs_[name];
  }

  void connect(BufferId id, const std::string& node) {
    const Buffer& buffer = program_.buffers[id];
    const std::string shape = join(
        buffer.shape, [&](const Size& size) { return std::to_string(size.evaluate(symbols_)); });
    const std::string source = source_of(id);
    text_ += fmt::format("  {} -> {} [label=\" {}[{}]\"];\n", source, node, name_of(buffer.dtype),
                         shape);
  }

  const Program& program_;
  std::span<const int64_t> symbols_;
  std::map<BufferId, std::string> writers_;
  std::map<std::string, std::string> inputs_;
  int nodes_ = 0;
  std::string text_;
};

}  // namespace

Explanation explain(const Function& f, const Tensors& arguments) {
  const std::unique_ptr<TracedFunction> traced = trace_function(f, arguments);
  const Program& program = traced->program();
  const Trace& trace = traced->trace();
  const std::vector<int64_t> sizes = sizes_of(arguments);
  // Without data the function cannot run, so data-dependent sizes keep their example values.
  std::vector<int64_t> symbols = program.hints;
  for (size_t i = 0; i < sizes.size(); ++i) symbols[trace.given[i]] = sizes[i];
  if (traced->has_data()) symbols = traced->run(arguments, sizes).symbols;

  Explanation explanation;
  Picture picture(program, symbols);
  const std::vector<StepSummary> summaries = traced->summarise(symbols);
  auto summary = summaries.begin();
  std::string steps;
  for (const Step& step : program.steps) {
    if (std::holds_alternative<Measurement>(step)) continue;
    const bool is_shown = !summary->function || !trace.calls[*summary->function].is_bookkeeping;
    const std::vector<std::string> lines =
        is_shown ? lines_of(*summary) : std::vector<std::string>();
    for (const std::string& line : lines) steps += "\n  " + line;
    picture.add(step, lines);
    explanation.kernels += summary->function ? 0 : 1;
    explanation.bytes_written += summary++->bytes_written;
  }
  for (const auto& [origin, description, before, after] : program.rewrites) {
    steps +=
        "\n  " + rewrite_line(origin, description, static_cast<double>(before.evaluate(symbols)),
                              static_cast<double>(after.evaluate(symbols)));
  }
  const std::vector<Refusal> refusals(program.refusals.begin(), program.refusals.end());
  for (const std::string& line : refusal_lines(refusals)) steps += "\n  " + line;
  explanation.text = fmt::format("{} kernel{}, {} written{}", explanation.kernels,
                                 explanation.kernels == 1 ? "" : "s",
                                 bytes_text(explanation.bytes_written), steps);
  explanation.dot = picture.finish();
  return explanation;
}

}  // namespace serried
