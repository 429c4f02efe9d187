gradwire_library(gradwire_sets
  SOURCES entry.cc expression_facts.cc row_values.cc signs.cc stage_builder.cc table_graph.cc
          table_layout.cc
  DEPS gradwire_device gradwire_graph gradwire_language)
