# shellcheck shell=bash
# Bash completion for symlite. Verbs and options come from the command's own help.

_symlite() {
    local command=${COMP_WORDS[0]/#\~\//$HOME/} verb=${COMP_WORDS[1]}
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
    local line term name value='' words='' IFS=$' \t\n'
    COMPREPLY=()

    # Bash splits --option=value into three words.
    if [[ $word == = ]]; then
        word=
    elif [[ $before == = ]]; then
        before=${COMP_WORDS[COMP_CWORD - 2]}
    fi

    if ((COMP_CWORD == 1)) || [[ $verb == help ]]; then
        words=$("$command" --help 2>/dev/null | sed -n '/^Examples/q; s/^  \([a-z][a-z0-9-]*\) .*/\1/p')
        [[ $word != -* ]] || words='--help --version'
    else
        words=--help
        # A row is "  -j, --jobs N   meaning".
        while IFS= read -r line; do
            [[ $line == '  -'* ]] || continue
            term=${line#  }
            term=${term%%  *}
            read -ra term <<<"${term//,/}"
            for name in "${term[@]}"; do
                [[ $name != --* ]] || words+=" $name"
                [[ $name != -* || $name != "$before" || ${term[-1]} == -* ]] || value=${term[-1]}
            done
        done < <("$command" "$verb" --help 2>/dev/null)

        case $value in
        DIR) compopt -o dirnames 2>/dev/null; return 0 ;;
        *\|*) words=${value//|/ } ;;
        N | LABEL | AGE | SIZE) return 0 ;;
        *) [[ -z $value && $word == -* ]] || { compopt -o default 2>/dev/null; return 0; } ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -F _symlite symlite
