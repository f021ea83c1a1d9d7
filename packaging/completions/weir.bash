#!/usr/bin/env bash
# For bash-completion. The program knows its own options: see src/cli/complete.h.

_weir() {
  local cur words cword lines line
  _init_completion -n := || return
  mapfile -t lines < <("${words[0]/#\~/$HOME}" __complete "${words[@]:1:cword-1}" "$cur" 2>/dev/null)
  COMPREPLY=()
  for line in "${lines[@]:1}"; do COMPREPLY+=("${line%%$'\t'*}"); done
  __ltrim_colon_completions "$cur"
  if [[ ${lines[0]-} == files ]]; then _filedir; fi
}

complete -F _weir weir
