weir_layer(api
  USES base chat checkpoint cpu engine hub model ops text
  SOURCES
    devices.cpp
    engine.cpp
    generation.cpp
    hub.cpp
    job.cpp
    model.cpp
    plan.cpp
    readiness.cpp
    sampling_defaults.cpp
    validate.cpp)
set_source_files_properties(engine.cpp PROPERTIES COMPILE_DEFINITIONS WEIR_VERSION="${PROJECT_VERSION}")
