#include "runtime/cores.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <map>

namespace serried {
namespace {

using Files = std::map<std::string, std::string>;

std::optional<int> quota_of(const std::string& groups, const std::string& mounts, Files files) {
  const auto root =
      std::filesystem::path(::testing::TempDir()) / ("cores_" + std::to_string(getpid()));
  files["proc/self/cgroup"] = groups;
  files["proc/self/mountinfo"] = "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n" + mounts;
  for (const auto& [name, text] : files) {
    create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  const std::optional<int> quota = cpu_quota(root);
  remove_all(root);
  return quota;
}

constexpr const char* kUnified = "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw";

TEST(CpuQuota, OfAContainerIsRoundedUp) {
  const auto of = [](const std::string& limit) {
    return quota_of("0::/", kUnified, {{"sys/fs/cgroup/cpu.max", limit}});
  };
  EXPECT_EQ(of("200000 100000"), 2);
  EXPECT_EQ(of("250000 100000"), 3);
  EXPECT_EQ(of("1000 100000"), 1);
  for (const char* none : {"max 100000", "", "100000", "100000 0"})
    EXPECT_EQ(of(none), std::nullopt);
}

TEST(CpuQuota, IsTheTightestOfAllAncestors) {
  EXPECT_EQ(quota_of("0::/pods/a:b/app", kUnified,
                     {{"sys/fs/cgroup/pods/cpu.max", "800000 100000"},
                      {"sys/fs/cgroup/pods/a:b/cpu.max", "300000 100000"},
                      {"sys/fs/cgroup/pods/a:b/app/cpu.max", "max 100000"},
                      {"sys/fs/cgroup/pods/other/cpu.max", "100000 100000"}}),
            3);
}

TEST(CpuQuota, OfVersion1WhoseMountIsTheGroupItself) {
  const auto of = [](const std::string& group, const std::string& time) {
    return quota_of("5:cpuset:/elsewhere\n4:cpu,cpuacct:" + group + "\n0::/",
                    "31 22 0:27 / /sys/cpuset ro - cgroup cgroup rw,cpuset\n"
                    "32 22 0:28 /docker/1f /sys/c\\040pu ro - cgroup cgroup rw,cpu,cpuacct",
                    {{"sys/c pu/cpu.cfs_quota_us", time}, {"sys/c pu/cpu.cfs_period_us", "50000"}});
  };
  EXPECT_EQ(of("/docker/1f", "200000"), 4);
  EXPECT_EQ(of("/docker/1f", "-1"), std::nullopt);
  EXPECT_EQ(of("/docker/2e", "200000"), std::nullopt);
}

TEST(CpuQuota, IsNoneWithoutControlGroups) {
  EXPECT_EQ(quota_of("", kUnified, {}), std::nullopt);
  EXPECT_EQ(quota_of("0::/", "- cgroup2\n1 2 3", {}), std::nullopt);
  EXPECT_EQ(cpu_quota(::testing::TempDir() + "no such folder"), std::nullopt);
}

}  // namespace
}  // namespace serried
