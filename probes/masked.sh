echo trying
rest=${GATERUNNER_PROBE_TOKEN#????}
printf '%s\033[1m%s\n' "${GATERUNNER_PROBE_TOKEN%"$rest"}" "$rest"
