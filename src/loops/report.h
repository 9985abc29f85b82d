// The text of `explain`, which the library and the PyTorch back end share.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "loops/summary.h"

namespace serried {

/// Such as "52.8 MB".
std::string bytes_text(int64_t count);

/// Such as "sigmoid (model.py:6)".
std::string source_text(const Origin& origin);

/// A title, then the operators of each source line, then the schedule of each stage.
std::vector<std::string> kernel_lines(const StepSummary& kernel);

/// Such as "product: mm (model.py:6) multiplies before a gather; 524.3 M multiply-adds become
/// 32.8 M".
std::string rewrite_line(const Origin& origin, std::string_view description, double before,
                         double after);

/// Each reason for which kernels were not fused, with the producers and consumers that it parted.
std::vector<std::string> refusal_lines(std::span<const Refusal> refusals);

}  // namespace serried
