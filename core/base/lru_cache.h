#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace gradwire {

// Keeps the most recently used values whose costs fit in a budget. Not thread-safe.
template <typename Key, typename Value>
class LruCache {
 public:
  explicit LruCache(int64_t budget) : budget_(budget) {}

  // A copy of the value, which becomes the most recently used.
  std::optional<Value> Find(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // Replaces any value under `key`. One that costs more than the whole budget is not kept.
  void Insert(const Key& key, Value value, int64_t cost) {
    Erase(key);
    if (cost > budget_) return;
    while (cost_ + cost > budget_) Erase(entries_.back().key);
    entries_.push_front({key, std::move(value), cost});
    index_.emplace(key, entries_.begin());
    cost_ += cost;
  }

  void Erase(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return;
    const auto entry = found->second;
    index_.erase(found);
    cost_ -= entry->cost;
    entries_.erase(entry);
  }

  int64_t cost() const { return cost_; }
  int64_t size() const { return static_cast<int64_t>(index_.size()); }

 private:
  struct Entry {
    Key key;
    Value value;
    int64_t cost;
  };

  int64_t budget_;
  int64_t cost_ = 0;
  std::list<Entry> entries_;  // Most recently used first.
  absl::flat_hash_map<Key, typename std::list<Entry>::iterator> index_;
};

}  // namespace gradwire
