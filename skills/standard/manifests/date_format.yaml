name: date_format
description: >
  Use to get the current date and time, to format a date, to convert it to a time zone, or to add days or months to it.
  `date` is the date, `format` a strftime format and `add` a span. Do not use for calendars or reminders.
category: time
tags: [today, now, weekday, timezone, 日期, 时间, 时区]
examples: [what time is it in Tokyo, which weekday is 1 March 2027]
