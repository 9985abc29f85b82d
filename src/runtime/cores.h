#pragma once

#include <filesystem>
#include <optional>

namespace serried {

constexpr int kMostThreads = 1024;

/// OMP_NUM_THREADS if it is set. Otherwise, the number of cores in the process's affinity mask,
/// limited by its CPU quota.
int default_thread_count();

/// The tightest CPU quota of the process's control groups and their ancestors, in cores, rounded
/// up. `root` is the folder that contains `proc` and `sys`, normally "/".
std::optional<int> cpu_quota(const std::filesystem::path& root);

}  // namespace serried
