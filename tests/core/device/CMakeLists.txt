gradwire_test(device_test SOURCES memory_pool_test.cc DEPS gradwire_device)
