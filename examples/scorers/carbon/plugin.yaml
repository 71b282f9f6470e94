name: carbon
lang: python
