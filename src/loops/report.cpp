#include "loops/report.h"

#include <map>
#include <set>

#include "core/algorithm.h"

namespace serried {

std::string bytes_text(int64_t count) {
  for (const auto& [unit, size] :
       {std::pair("GB", 1e9), std::pair("MB", 1e6), std::pair("kB", 1e3)}) {
    if (static_cast<double>(count) >= size)
      return fmt::format("{:.1f} {}", static_cast<double>(count) / size, unit);
  }
  return fmt::format("{} B", count);
}

std::string source_text(const Origin& origin) {
  return origin.location.empty() ? origin.op : fmt::format("{} ({})", origin.op, origin.location);
}

std::vector<std::string> kernel_lines(const StepSummary& kernel) {
  // Shorter locations come first, so that line 9 is listed before line 10.
  std::map<std::pair<size_t, std::string>, std::set<std::string>> by_line;
  for (const Origin& origin : kernel.origins)
    by_line[{origin.location.size(), origin.location}].insert(origin.op);
  std::vector<std::string> lines{fmt::format("kernel: {}; writes {}{}", kernel.description,
                                             bytes_text(kernel.bytes_written), kernel.how())};
  for (const auto& [line, operators] : by_line) {
    lines.push_back(fmt::format("  {}  {}", line.second.empty() ? "no line" : line.second,
                                join(operators, std::identity())));
  }
  for (const std::string& schedule : kernel.schedules) lines.push_back("  stage: " + schedule);
  return lines;
}

std::string rewrite_line(const Origin& origin, std::string_view description, double before,
                         double after) {
  const auto count_text = [](double count) {
    for (const auto& [unit, size] :
         {std::pair("G", 1e9), std::pair("M", 1e6), std::pair("k", 1e3)}) {
      if (count >= size) return fmt::format("{:.1f} {}", count / size, unit);
    }
    return fmt::format("{}", count);
  };
  return fmt::format("product: {} {}; {} multiply-adds{}", source_text(origin), description,
                     count_text(before), before == after ? "" : " become " + count_text(after));
}

std::vector<std::string> refusal_lines(std::span<const Refusal> refusals) {
  std::map<std::string, std::map<std::string, std::set<std::string>>> consumers;
  for (const auto& [producer, consumer, reason] : refusals) {
    consumers[reason][source_text(producer)].insert(
        producer == consumer ? "a later step of the same operator" : source_text(consumer));
  }
  std::vector<std::string> lines;
  for (const auto& [reason, by_producer] : consumers) {
    lines.push_back(fmt::format("not fused, as {}:", reason));
    for (const auto& [producer, readers] : by_producer)
      lines.push_back(fmt::format("  {} -> {}", producer, join(readers, std::identity())));
  }
  return lines;
}

}  // namespace serried
