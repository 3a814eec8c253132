// What the sweeps for 0/1 loss need to skip blocks of cuts. Plain data only, as in `job.hpp`.
//
//   block   consecutive rows of a sorted column, whose cuts are ruled out or scanned together
//   border  the start or end of a block
//   place   a row's index when the node's rows are sorted by class
//   slot    where a class's running sum is stored at the end of a block
#pragma once

#include "job.hpp"

namespace leastloss::sweep {

// With two classes, about this many borders (and at least one column's) are tried before any block
// is scanned. More borders give a better best cut, which rules out more blocks.
inline constexpr std::uint32_t kBlocksAtOnce = 4096;
// A short block's count of each class fits in half a byte.
inline constexpr std::uint32_t kRowsInShortBlock = 15, kRowsInLongBlock = 2 * kRowsInShortBlock;
static_assert(kRowsInLongBlock <= kRowsInBlock);
// In a smaller node, too few blocks are skipped to pay for the pass that finds them.
inline constexpr std::uint32_t kFewestRowsForShortBlocks = 96, kFewestRowsForLongBlocks = 1024;

// Several classes.
inline constexpr std::uint32_t kMostRowsInClassBlock = 128;
inline constexpr std::uint32_t kMostWaitingBlocks = 64;

// A row's place and class.
struct Member {
  std::uint32_t place;
  std::uint32_t label;  // Numbered among only the classes that the node has.
};

// The rows between two cuts of a sorted column: one level, one class, or a few rows.
struct ClassBlock {
  std::uint32_t end;
  bool has_cuts;  // Whether a cut inside it could be the best. None among rows of one class is.
};

// A row of a column. Its class's running sum is stored in the slot for its block and class.
struct Addition {
  std::uint32_t place, slot;
};

// The sums of one class's rows before a border.
struct ClassMark {
  std::uint32_t slot;    // Has the weight that passes each test. Slot 0 holds zeros.
  std::uint32_t weight;  // The weight of all of them, encoded as `Cell::amount` is.
};

struct ClassColumn {
  const Addition* additions;  // By class, and then in the column's order.
  const ClassBlock* blocks;
  std::uint32_t block_count;
  const ClassMark* marks;  // By border, from the column's start to its end, and then by class.
};

struct ClassNode {
  const Row* rows;              // By place.
  const std::uint32_t* starts;  // Each class's first place, and then the end.
  const Member* members;        // By row.
  int classes;                  // Only those that have rows here.
  // Scratch for `MajorityBlocks`.
  Block* by_place;  // A vector for each row.
  Block* running;   // A vector for each slot.
  Block* borders;   // Four vectors for each border.
  Block* waiting;   // A vector for each class, for each block that waits to be scanned.
};

}  // namespace leastloss::sweep
