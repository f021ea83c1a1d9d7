weir_layer(model
  USES base checkpoint ops
  SOURCES
    decoder.cpp dflash.cpp head_slice.cpp mtp.cpp stack.cpp
    footprint.cpp
    label_head.cpp
    patches.cpp shapes.cpp
    step.cpp
    tower.cpp tower_weights.cpp
          weights.cpp)
