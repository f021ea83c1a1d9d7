weir_layer(quantiser
  USES base checkpoint cpu model ops
  SOURCES bit_plan.cpp calibrator.cpp hessian.cpp quantize.cpp rounder.cpp rounding.cpp)
