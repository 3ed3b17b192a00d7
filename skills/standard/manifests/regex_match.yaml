name: regex_match
description: >
  Use to test a text against a regular expression, or to extract what matches. `pattern` is the expression and `text`
  the text. Do not use on files.
category: text
tags: [regexp, extract, validate, 正则, 匹配]
examples: [pull the email addresses out of this]
