gradwire_test(tensor_test SOURCES tensor_test.cc DEPS gradwire_tensor)
