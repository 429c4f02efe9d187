#pragma once

#include <cstddef>

namespace gradwire::server {

// A hash table keeps the room of its fullest moment until it is told otherwise.
template <typename Table>
void ShrinkIfMostlyEmpty(Table& table) {
  constexpr size_t kNegligibleCapacity = 1024;
  if (table.capacity() > kNegligibleCapacity && table.size() < table.capacity() / 16)
    table.rehash(0);
}

}  // namespace gradwire::server
