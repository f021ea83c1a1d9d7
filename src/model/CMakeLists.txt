weir_layer(model
  USES base checkpoint ops
  SOURCES
    decoder.cpp dflash.cpp head_slice.cpp mtp.cpp stack.cpp
    footprint.cpp
    label_head.cpp
    patches.cpp shapes.cpp
    step.cpp
    vision_encoder.cpp vision_weights.cpp
          weights.cpp)
