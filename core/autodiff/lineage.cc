#include "core/autodiff/lineage.h"

#include "absl/algorithm/container.h"

namespace gradwire {

Lineage::Recording::Recording(Lineage* lineage, Value parent, Pass pass)
    : lineage_(lineage), graph_(parent.graph()) {
  if (lineage_ == nullptr) return;
  lineage_->ranges_.push_back({.first = graph_.size(), .parent = parent.id(), .pass = pass});
}

Lineage::Recording::~Recording() {
  if (lineage_ != nullptr) lineage_->ranges_.back().end = graph_.size();
}

Lineage::Ancestry Lineage::Of(NodeId id) const {
  Ancestry ancestry = {.root = id};
  while (true) {
    const auto range = absl::c_partition_point(
        ranges_, [&](const Range& each) { return each.end <= ancestry.root; });
    if (range == ranges_.end() || range->first > ancestry.root) return ancestry;
    ancestry.root = range->parent;
    if (range->pass == Pass::kBackward) ancestry.is_backward = true;
    if (range->pass == Pass::kTangent) ancestry.is_tangent = true;
  }
}

}  // namespace gradwire
