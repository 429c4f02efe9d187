#pragma once

#include <optional>

#include "core/compiler/layout.h"
#include "core/compiler/plan.h"

namespace gradwire {

// Assembles a kernel from layouts over the positions of a loop.
class KernelBuilder {
 public:
  // `shape` must give each layout plain strides. `rows` maps positions to rows; without it, the
  // innermost axis holds the columns.
  KernelBuilder(Shape shape, const std::optional<Layout>& rows);

  Access AccessTo(int buffer, const Layout& layout) const;

  // Fills in `varies` and `sweep`. Returns the number of the instruction, or of an equal one.
  int Add(Instruction instruction);
  void Add(Sink sink) { kernel_.sinks.push_back(std::move(sink)); }

  Kernel Finish() && { return std::move(kernel_); }

 private:
  Shape shape_;
  Dims order_;  // The axes of `shape_`, those of rows first.
  Kernel kernel_;
};

}  // namespace gradwire
