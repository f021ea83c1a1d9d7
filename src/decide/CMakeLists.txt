weir_layer(decide
  USES checkpoint image jinja text
  SOURCES answer.cpp calibration.cpp passages.cpp place.cpp prompt.cpp reader.cpp request.cpp
          tasks.cpp)
