gradwire_library(gradwire_engine
  SOURCES algebra.cc bound_call.cc call_plan.cc call_scope.cc compute.cc engine.cc errors.cc
          fetch.cc gradient_set.cc optimizer.cc parameter_set.cc self_check.cc tensors.cc
          transaction.cc update_rules.cc
  DEPS gradwire_device gradwire_graph gradwire_language absl::cleanup absl::function_ref
  PRIVATE_DEPS gradwire_autodiff gradwire_compiler absl::cord absl::random_random)
