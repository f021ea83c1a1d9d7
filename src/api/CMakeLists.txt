weir_layer(api
  USES base chat checkpoint cpu cuda decide engine hub image model ops os planner text
  SOURCES
    checkpoints.cpp
    decide.cpp
    devices.cpp
    drafters.cpp
    embed.cpp
    engine.cpp
    generation.cpp
    hub.cpp
    images.cpp
    job.cpp
    location.cpp
    model.cpp
    model_text.cpp
    questions.cpp
    readiness.cpp
    rerank.cpp
    setup.cpp
    validate.cpp
    verify.cpp)
set_source_files_properties(engine.cpp PROPERTIES COMPILE_DEFINITIONS WEIR_VERSION="${PROJECT_VERSION}")
