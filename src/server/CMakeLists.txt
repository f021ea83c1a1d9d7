find_package(Boost 1.81 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(libzstd REQUIRED IMPORTED_TARGET libzstd)

weir_layer(server
  USES api charset json os
  LIBRARIES Boost::headers OpenSSL::Crypto ZLIB::ZLIB PkgConfig::libzstd PkgConfig::UTF8PROC
  SOURCES api_error.cpp body.cpp budget.cpp call.cpp decoding.cpp exchange.cpp guard.cpp
          metrics.cpp multipart.cpp relay.cpp routes.cpp server.cpp status.cpp
          transport.cpp workers.cpp
          protocols/block_writer.cpp protocols/chat_completions.cpp protocols/choice_writer.cpp
          protocols/completions.cpp protocols/content.cpp protocols/messages_reply.cpp protocols/messages_request.cpp
          protocols/formats.cpp protocols/reading.cpp protocols/responses_history.cpp protocols/responses_reply.cpp
          protocols/responses_request.cpp protocols/responses_tools.cpp protocols/settings.cpp
          protocols/system_one.cpp protocols/text_offsets.cpp protocols/tokens.cpp protocols/toolbox.cpp protocols/writing.cpp
          page.cpp protocols/render.cpp)

include(${PROJECT_SOURCE_DIR}/web/embed.cmake)
weir_embed_page(weir_server)
