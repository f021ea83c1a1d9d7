find_package(ICU REQUIRED COMPONENTS uc)

weir_layer(grammar
  USES base json
  LIBRARIES ICU::uc
  SOURCES char_set.cpp dfa.cpp document.cpp follower.cpp formats.cpp grammar.cpp json.cpp
          matcher.cpp numbers.cpp pattern.cpp pattern_syntax.cpp schema.cpp sets.cpp shape.cpp spelling.cpp strings.cpp
          token_index.cpp values.cpp)
