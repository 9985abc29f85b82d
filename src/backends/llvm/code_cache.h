#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace serried::cpu {

/// A name for the code of `description`, which also covers the code generator's own sources.
std::string cache_key(std::string_view description);

/// Machine code in a folder that any number of processes share. It is only ever a shortcut: what
/// cannot be read, written or trusted is compiled again.
class CodeCache {
 public:
  /// Of the name of each entry. LLVM prunes only such files.
  static constexpr std::string_view kPrefix = "llvmcache-";

  /// SERRIED_CACHE_DIR, or a folder in the user's cache. If it is empty, nothing is kept.
  static std::string default_folder();

  /// Why new code would not be kept in a folder, if it would not. A missing one is made.
  static std::optional<std::string> why_unusable(const std::string& folder);

  explicit CodeCache(std::string folder);

  std::optional<std::string> load(const std::string& key) const;
  void store(const std::string& key, std::string_view code) const;

 private:
  std::string path_of(const std::string& key) const;

  std::string folder_;  // or empty
};

}  // namespace serried::cpu
