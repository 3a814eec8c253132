// A cache of solved subproblems, keyed by their rows, since different paths often reach the same.
#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "../node.hpp"

namespace leastloss {

class Cache {
 public:
  // A set is known by a 128-bit hash. Among 10^9 sets, two share one with a chance near 10^-21.
  struct Key {
    std::uint64_t low, high;
    bool operator==(const Key&) const = default;
  };

  struct Hash {
    std::size_t operator()(const Key& key) const noexcept { return key.low; }
  };
  // One batch's new results, which stay hidden from other threads until its round ends.
  using Draft = std::unordered_map<Key, Outcome, Hash>;

  explicit Cache(std::size_t bytes) : entries_per_shard_(bytes / kBytesPerEntry / kShards) {}

  static Key key_of(const Node& node, Size size) {
    const std::uint64_t limits =
        std::uint64_t(size.leaves) << 32 | size.depth << 2 | size.rough << 1 | size.sized;
    Key key{mixed(~limits), mixed(mixed(~limits))};
    // The rows ascend, so a set is known by its successive pairs. A last odd row pairs with itself.
    for (std::size_t at = 0, last = node.size() - 1; at < node.size(); at += 2) {
      const std::uint64_t pair =
          std::uint64_t{node.rows[at]} << 32 | node.rows[std::min(at + 1, last)];
      key.low += mixed(2 * pair + 1);
      key.high += mixed(2 * pair + 2);
    }
    return key;
  }

  std::optional<Outcome> find(Key key, const Draft* draft) {
    if (draft) {
      if (const auto at = draft->find(key); at != draft->end()) return at->second;
    }
    Shard& shard = shards_[key.high % kShards];
    const std::lock_guard lock(shard.mutex);
    const auto at = shard.outcomes.find(key);
    return at == shard.outcomes.end() ? std::nullopt : std::optional(at->second);
  }

  void store(Key key, const Outcome& outcome, Draft* draft) {
    if (draft) {
      if (draft->size() >= entries_per_shard_) draft->clear();
      return void(draft->insert_or_assign(key, outcome));
    }
    Shard& shard = shards_[key.high % kShards];
    const std::lock_guard lock(shard.mutex);
    // A full shard is emptied, which costs time but changes no result.
    if (shard.outcomes.size() >= entries_per_shard_) shard.outcomes.clear();
    shard.outcomes.insert_or_assign(key, outcome);
  }

  void adopt(Draft& draft) {
    for (const auto& [key, outcome] : draft) store(key, outcome, nullptr);
    draft.clear();
  }

 private:
  static constexpr std::size_t kShards = 16;
  static constexpr std::size_t kBytesPerEntry = 320;  // An estimate, including the stored tree.

  struct Shard {
    std::mutex mutex;
    std::unordered_map<Key, Outcome, Hash> outcomes;
  };

  // The output function of SplitMix64 (Steele, Lea and Flood, 2014).
  static std::uint64_t mixed(std::uint64_t x) {
    x *= 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  const std::size_t entries_per_shard_;
  std::array<Shard, kShards> shards_;
};

}  // namespace leastloss
