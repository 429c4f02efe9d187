module gradwire-example

go 1.19
