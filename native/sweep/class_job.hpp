// What the sweeps for 0/1 loss need to skip blocks of cuts. Plain data only, as in `job.hpp`.
#pragma once

#include "job.hpp"

namespace leastloss::sweep {

// Two classes: at least one column's blocks, and otherwise this many, are summed before any is
// scanned. The more there are, the better the best cut between blocks, which rules out the others.
inline constexpr std::uint32_t kBlocksAtOnce = 4096;
// A short block's count of each class fits in half a byte.
inline constexpr std::uint32_t kRowsInShortBlock = 15, kRowsInLongBlock = 2 * kRowsInShortBlock;
static_assert(kRowsInLongBlock <= kRowsInBlock);
// In a smaller node, too few blocks are skipped to pay for the pass that finds them.
inline constexpr std::uint32_t kFewestRowsForShortBlocks = 96, kFewestRowsForLongBlocks = 1024;

// Several classes.
inline constexpr std::uint32_t kMostRowsInClassBlock = 128;
inline constexpr std::uint32_t kMostWaitingBlocks = 64;

struct Member {
  std::uint32_t place;  // Among the node's rows, when they are put in order of class.
  std::uint32_t label;  // Among the node's classes.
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

// One class's rows before a border between blocks.
struct ClassMark {
  std::uint32_t slot;    // That of the last of them. Slot 0 holds zeros.
  std::uint32_t weight;  // In the form of `Cell::amount`.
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
  // Scratch, in vectors: one for each row; one for each slot; four for each border; and one for
  // each class and waiting block.
  Block *by_place, *running, *borders, *waiting;
};

}  // namespace leastloss::sweep
