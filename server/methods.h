// The calls with one request and one reply. Each has a Handle overload in handlers.h. Listing one
// here serves it, both on its own and, if `Step` has a field for it, as a step.
#pragma once

#define GW_FOR_EACH_METHOD(X) \
  X(GetServerInfo)            \
  X(Describe)                 \
  X(Open)                     \
  X(ListNames)                \
  X(GrantLease)               \
  X(KeepLeaseAlive)           \
  X(RevokeLease)              \
  X(Release)                  \
  X(Save)                     \
  X(CreateParameters)         \
  X(CloneParameters)          \
  X(ReadParameters)           \
  X(SetTrainable)             \
  X(CreateGraph)              \
  X(Evaluate)                 \
  X(ComputeGradient)          \
  X(ComputeJacobian)          \
  X(Explain)                  \
  X(CheckGradient)            \
  X(CreateAccumulator)        \
  X(AddGradients)             \
  X(ReadGradients)            \
  X(ClearGradients)           \
  X(Combine)                  \
  X(Measure)                  \
  X(Flatten)                  \
  X(Unflatten)                \
  X(CreateOptimizer)          \
  X(StepOptimizer)            \
  X(ReadOptimizerState)       \
  X(WriteOptimizerState)      \
  X(AllReduce)                \
  X(Broadcast)
