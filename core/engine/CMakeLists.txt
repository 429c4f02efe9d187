gradwire_library(gradwire_engine
  SOURCES accumulate.cc alignment.cc any_set.cc backward_pass.cc bound_call.cc bound_expression.cc
          buckets.cc built_in_rules.cc call_names.cc call_plan.cc call_scope.cc combine.cc
          compute.cc copies.cc
          direction.cc engine.cc errors.cc examples.cc explain.cc fetch.cc flat_vector.cc
          gathered_rows.cc gradient_check.cc gradient_set.cc jacobian.cc jacobian_compression.cc
          jacobian_function.cc jacobian_outline.cc jacobian_plan.cc measure.cc model_updates.cc
          name_pattern.cc
          non_finite.cc optimizer.cc optimizer_state.cc optimizer_step.cc parameter_set.cc
          pattern_check.cc schema.cc
          self_check.cc table_run.cc tape.cc tensors.cc transaction.cc unrolled_call.cc
          update_rule.cc
  DEPS gradwire_device gradwire_graph gradwire_language gradwire_sets absl::cleanup
       absl::function_ref gradwire_sparsity
  PRIVATE_DEPS gradwire_autodiff gradwire_compiler absl::cord absl::random_random PkgConfig::xxhash)

# GCC 12 merges the identical code of two kinds of absl::InlinedVector, and then mistakes their sizes.
set_source_files_properties(accumulate.cc PROPERTIES COMPILE_OPTIONS -Wno-array-bounds)

# As one batch, the folder would take too long to rebuild.
set_source_files_properties(
  gradient_check.cc jacobian.cc jacobian_compression.cc jacobian_function.cc jacobian_outline.cc
  jacobian_plan.cc pattern_check.cc self_check.cc PROPERTIES UNITY_GROUP jacobians)
