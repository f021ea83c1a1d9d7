// Weir's public API. Open a Model, load it into an Engine, and generate:
//
//   weir::Model model = weir::Model::open("HuggingFaceTB/SmolLM2-360M-Instruct");
//   weir::Engine engine(model);
//   weir::Conversation chat{.messages = {{.role = "user", .content = "Hello"}}};
//   std::cout << engine.generate({.prompt = model.prompt(chat)}).text;
#pragma once

#include "weir/batch.h"
#include "weir/ceilings.h"
#include "weir/conversation.h"
#include "weir/decide.h"
#include "weir/decision_tasks.h"
#include "weir/embed.h"
#include "weir/engine.h"
#include "weir/error.h"
#include "weir/evaluate.h"
#include "weir/hub.h"
#include "weir/image.h"
#include "weir/image_file.h"
#include "weir/in_flight.h"
#include "weir/model.h"
#include "weir/observer.h"
#include "weir/options.h"
#include "weir/plan.h"
#include "weir/quantize.h"
#include "weir/request.h"
#include "weir/rerank.h"
#include "weir/stats.h"
#include "weir/token.h"
