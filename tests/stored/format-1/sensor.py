def read(node):
    return [int(node) + 0.5]
