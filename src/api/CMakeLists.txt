weir_layer(api
  USES base chat checkpoint cpu engine hub image model ops quantiser text
  SOURCES
    calibration_text.cpp
    devices.cpp
    engine.cpp
    evaluate.cpp
    generation.cpp
    hub.cpp
    images.cpp
    job.cpp
    model.cpp
    plan.cpp
    quantize.cpp
    readiness.cpp
    sampling_defaults.cpp
    validate.cpp)
set_source_files_properties(engine.cpp PROPERTIES COMPILE_DEFINITIONS WEIR_VERSION="${PROJECT_VERSION}")
