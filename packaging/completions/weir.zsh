#compdef weir
# The program knows its own options: see src/cli/complete.h.

local -a lines described
local result=1
lines=("${(@f)$(${~words[1]} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
described=("${(@)${(@)lines[2,-1]//:/\\:}/$'\t'/:}")
_describe weir described && result=0
[[ $lines[1] == files ]] && _files && result=0
return result
