#include "graph/printer.h"

#include "graph/primitive.h"
#include "loops/program.h"

namespace serried {
namespace {

std::string value_name(Value value) { return fmt::format("%{}", value->id); }

std::string text_of(const Attribute& attribute) {
  return std::visit(Overloaded{
                        [](int number) { return std::to_string(number); },
                        [](bool flag) { return fmt::format("{}", flag); },
                        [](const Size& size) { return size.to_string(); },
                        [](const Shape& shape) { return to_string(shape); },
                        [](const Axes& axes) { return to_string(Shape(axes.begin(), axes.end())); },
                        [](const Scalar& scalar) { return scalar.to_string(); },
                        [](const Type& type) { return to_string(type); },
                        [](ScalarOp op) { return std::string(info_of(op).name); },
                        [](Algorithm algorithm) { return std::string(name_of(algorithm)); },
                        [](const std::string& text) { return fmt::format("\"{}\"", text); },
                    },
                    attribute);
}

}  // namespace

std::string to_string(const Type& type) {
  switch (type.kind) {
    case Kind::Tensor: return std::string(name_of(type.dtype)) + to_string(type.shape);
    case Kind::Partition: return "partition" + to_string(type.shape);
    case Kind::Foreign: return "foreign" + to_string(type.shape);
    case Kind::Token: break;
  }
  return "token";
}

std::string to_string(const Graph& graph) {
  std::string text = fmt::format("graph({})\n", join(graph.inputs, value_name));
  for (const Requirement& requirement : graph.requirements.in_order()) {
    text += fmt::format("  require {} {} {}\n", requirement.left.to_string(),
                        requirement.relation == Requirement::Relation::Equal ? "==" : "<=",
                        requirement.right.to_string());
  }
  for (const Value value : graph.live_values()) {
    std::vector<std::string> arguments = map_each(value->operands, value_name);
    for (const auto& [name, attribute] : value->attributes) {
      if (name != attr::kType.name)
        arguments.push_back(fmt::format("{}={}", name, text_of(attribute)));
    }
    text += fmt::format("  {}: {} = {}({})\n", value_name(value), to_string(value->type),
                        value->primitive->name, join(arguments, std::identity()));
  }
  return text + fmt::format("  return {}\n", join(graph.outputs, value_name));
}

}  // namespace serried
