// Loops that make a few reads before their writes. A processor may hold a read back until it knows
// where all earlier writes go, and so would otherwise finish one item before it starts the next.
#pragma once

#include <cstdint>
#include <span>
#include <type_traits>

namespace leastloss {

// Calls `write(item, read(item))` for each item.
template <class Item, std::size_t Batch = 4, class Read, class Write>
[[gnu::always_inline]] inline void in_batches(std::span<const Item> items, Read read, Write write) {
  const Item *item = items.data(), *end = item + items.size();
  for (const Item* last = end - items.size() % Batch; item < last; item += Batch) {
    Item own[Batch];
    std::decay_t<decltype(read(*item))> values[Batch];
#pragma GCC unroll 8
    for (std::size_t at = 0; at < Batch; ++at) values[at] = read(item[at]), own[at] = item[at];
#pragma GCC unroll 8
    for (std::size_t at = 0; at < Batch; ++at) write(own[at], values[at]);
  }
  for (; item < end; ++item) write(*item, read(*item));
}

// Deals items out to piles in order, as a counting sort does. For each index below `size`, it calls
// `put(item, ends[pile_of(item)]++)`, where the item is `read(index)`.
template <std::size_t Batch, class Read, class Pile, class Put>
[[gnu::always_inline]] inline void deal_out(std::size_t size, std::uint32_t* ends, Read read,
                                            Pile pile_of, Put put) {
  std::size_t index = 0;
  for (; index + Batch <= size; index += Batch) {
    decltype(read(index)) items[Batch];
    std::uint32_t places[Batch];
#pragma GCC unroll 8
    for (std::size_t at = 0; at < Batch; ++at) items[at] = read(index + at);
#pragma GCC unroll 8
    for (std::size_t at = 0; at < Batch; ++at) places[at] = ends[pile_of(items[at])]++;
#pragma GCC unroll 8
    for (std::size_t at = 0; at < Batch; ++at) put(items[at], places[at]);
  }
  for (; index < size; ++index) {
    const auto item = read(index);
    put(item, ends[pile_of(item)]++);
  }
}

}  // namespace leastloss
