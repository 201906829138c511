#compdef graph
# Add to ~/.zshrc, after compinit:  source <(graph completions zsh)
_graph() {
    local -a offers
    offers=(${(f)"$(graph internal complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
    if (( $#offers )); then compadd -a offers; else _files; fi
}
if [[ $funcstack[1] == _graph ]]; then _graph "$@"; else compdef _graph graph; fi
