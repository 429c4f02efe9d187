gradwire_library(gradwire_autodiff
  SOURCES batch.cc elementwise_rules.cc forward.cc marks.cc reduction_rules.cc residuals.cc
          reverse.cc substitute.cc
  DEPS gradwire_graph absl::function_ref)
