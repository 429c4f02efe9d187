gradwire_test(engine_test
  SOURCES accumulate_test.cc compute_test.cc concurrency_test.cc fixture.cc
          name_pattern_test.cc optimizer_test.cc shared_cache_test.cc
  DEPS gradwire_cpu gradwire_cuda gradwire_engine
  LABELS gpu)
target_compile_definitions(engine_test PRIVATE GRADWIRE_HAS_CUDA=$<BOOL:${GRADWIRE_HAS_CUDA}>)
