gradwire_library(gradwire_autodiff
  SOURCES batch.cc blame.cc elementwise_rules.cc forward.cc lineage.cc marks.cc reduction_rules.cc
          residuals.cc reverse.cc substitute.cc widen.cc
  DEPS gradwire_graph absl::function_ref)
