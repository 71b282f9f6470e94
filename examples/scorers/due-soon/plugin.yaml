name: due-soon
lang: python
