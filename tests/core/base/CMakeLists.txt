gradwire_test(base_test SOURCES lru_cache_test.cc DEPS gradwire_base)
