gradwire_test(server_test
  SOURCES flags_test.cc handle_table_test.cc wire_test.cc
  DEPS gradwire_server)
