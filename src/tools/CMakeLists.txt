weir_layer(tools
  USES api quantiser
  SOURCES calibration_text.cpp evaluate.cpp quantize.cpp)
