weir_layer(decide
  USES checkpoint image json text
  SOURCES answer.cpp calibration.cpp passages.cpp prompt.cpp reader.cpp request.cpp
          tasks.cpp)
