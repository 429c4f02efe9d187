gradwire_test(device_test SOURCES fair_queue_test.cc memory_pool_test.cc DEPS gradwire_device)
