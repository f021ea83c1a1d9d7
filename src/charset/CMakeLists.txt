find_package(ICU REQUIRED COMPONENTS uc)

weir_layer(charset
  USES base
  LIBRARIES ICU::uc
  SOURCES decode.cpp)
