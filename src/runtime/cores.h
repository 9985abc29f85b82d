#pragma once

#include <filesystem>
#include <optional>

namespace serried {

constexpr int kMostThreads = 1024;

/// OMP_NUM_THREADS, or else the cores that the process may run on and has the time of.
int default_thread_count();

/// The tightest CPU quota of the process's control groups and their ancestors, in cores, rounded
/// up. `root` has the folders `proc` and `sys`.
std::optional<int> cpu_quota(const std::filesystem::path& root);

}  // namespace serried
