#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/graph.h"

namespace gradwire {

// Which node each new node of a transformation was added for, so that a fault in a derivative can
// be laid at the operation that it is the derivative of.
class Lineage {
 public:
  enum class Pass : uint8_t { kBackward, kTangent, kBatch };

  struct Ancestry {
    NodeId root = 0;  // The node that no transformation added.
    bool is_backward = false;
    bool is_tangent = false;
  };

  // The nodes that are added while this lives are for `parent`. With no lineage it does nothing.
  // Two of these must not live at once.
  class Recording {
   public:
    Recording(Lineage* lineage, Value parent, Pass pass);
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;
    ~Recording();

   private:
    Lineage* const lineage_;
    const Graph& graph_;
  };

  Ancestry Of(NodeId id) const;

 private:
  struct Range {
    NodeId first = 0;
    NodeId end = 0;
    NodeId parent = 0;
    Pass pass = Pass::kBackward;
  };

  std::vector<Range> ranges_;  // Ascending.
};

}  // namespace gradwire
