echo trying
env
