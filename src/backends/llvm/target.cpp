#include "backends/llvm/target.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>

#include <cstdlib>

#include "core/algorithm.h"
#include "core/error.h"

namespace serried::cpu {

Target host_target() {
  const char* setting = std::getenv("SERRIED_ISA");
  const std::string cap = setting != nullptr && *setting != '\0' ? setting : "avx512";
  if (cap != "avx512" && cap != "avx2" && cap != "sse2") {
    throw Error(fmt::format("SERRIED_ISA must be avx512, avx2 or sse2, not '{}'", cap));
  }
  const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  if (cap == "sse2" && present.lookup("sse2"))
    return {"x86-64", {}, {.vector_bytes = 16, .fuses_multiply_adds = false}};

  std::vector<std::string> features;
  for (const auto& feature : present) {
    const llvm::StringRef name = feature.getKey();
    const bool capped =
        cap != "avx512" && (name.starts_with("avx512") || name.starts_with("avx10"));
    features.push_back((feature.getValue() && !capped ? "+" : "-") + name.str());
  }
  const std::string cpu = llvm::sys::getHostCPUName().str();
  if (contains(features, "+avx512bw"))
    return {cpu, features, {.vector_bytes = 64, .vector_registers = 32, .masks_small_lanes = true}};
  return {cpu,
          features,
          {.vector_bytes = contains(features, "+avx2") && contains(features, "+fma") ? 32 : 16,
           .fuses_multiply_adds = contains(features, "+fma") || contains(features, "+neon")}};
}

}  // namespace serried::cpu
