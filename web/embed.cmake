# Puts the page's files, and the system's copies of its libraries, into the program.

# weir_page_library(NAME FILE PACKAGE): FILE is under a share/ folder, and is served as NAME.js.
macro(weir_page_library name file package)
  find_file(WEIR_JS_${name} share/${file} PATHS ${CMAKE_SYSTEM_PREFIX_PATH})
  find_file(WEIR_JS_${name}_LICENCE share/doc/${package}/copyright PATHS ${CMAKE_SYSTEM_PREFIX_PATH})
  if(NOT WEIR_JS_${name})
    message(FATAL_ERROR "The web page needs ${file}. Install ${package}, or set WEIR_JS_${name}.")
  endif()
  list(APPEND names ${name}.js)
  list(APPEND paths ${WEIR_JS_${name}})
  set_property(GLOBAL APPEND PROPERTY WEIR_PAGE_LIBRARIES ${name})
endmacro()

# Adds the definition of page_files() to a target.
function(weir_embed_page target)
  set(web ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  set(names index.html style.css icon.svg api.js app.js archive.js attachments.js chat.js
            conversation.js decisions.js dom.js format.js markdown.js math.js reply.js sidebar.js
            status.js store.js turns.js)
  list(TRANSFORM names PREPEND ${web}/ OUTPUT_VARIABLE paths)
  weir_page_library(marked javascript/marked/marked.min.js libjs-marked)
  weir_page_library(purify nodejs/dompurify/dist/purify.min.js node-dompurify)
  weir_page_library(highlight javascript/highlight.js/highlight.min.js libjs-highlight.js)
  weir_page_library(katex javascript/katex/katex.min.js libjs-katex)
  cmake_path(GET WEIR_JS_katex PARENT_PATH katex)
  file(GLOB fonts RELATIVE ${katex} ${katex}/fonts/*.woff2)
  if(NOT fonts)
    message(FATAL_ERROR "The web page needs KaTeX's fonts in ${katex}/fonts. Install fonts-katex.")
  endif()
  list(APPEND names katex.css ${fonts})
  list(TRANSFORM fonts PREPEND ${katex}/)
  list(APPEND paths ${katex}/katex.min.css ${fonts})

  foreach(name path IN ZIP_LISTS names paths)
    string(MAKE_C_IDENTIFIER weir_page_${name} symbol)
    string(APPEND files "WEIR_EMBED(${symbol}, \"${path}\");\n")
    string(APPEND entries "      {\"${name}\", embedded(${symbol})},\n")
  endforeach()
  configure_file(${web}/page_files.cpp.in page_files.cpp @ONLY)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${paths}" SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE ${source})
endfunction()
